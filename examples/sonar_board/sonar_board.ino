// Three HC-SR04 sonars and an MPU-6050 accelerometer, on an Arduino Uno or Nano. config.yaml reads its lines:
//   A,x,y,z   100 times a second, in counts of 1/8192 g
//   L,mm      and F and R: one sonar every 30 ms, in turn, so that none hears another's echo
// A sensor that does not answer prints nan, which robotd takes as unknown.

#include <Wire.h>

const byte SONARS = 3;
const char LABEL[SONARS] = {'L', 'F', 'R'};
const byte TRIGGER_PIN[SONARS] = {2, 4, 6};
const byte ECHO_PIN[SONARS] = {3, 5, 7};
const long FAR_MM = 1000;  // Waiting for a later echo would hold up the accelerometer.
const unsigned long FAR_US = 5830, ANSWER_US = 1000;

const byte MPU = 0x68, POWER = 0x6B, RANGE = 0x1C, FOUR_G = 0x08, ACCELERATION = 0x3B;
const unsigned long PERIOD_US = 10000;

unsigned long lastUs = 0;
byte beat = 0;
bool accelerometerAwake = false;

bool writeRegister(byte address, byte value) {
  Wire.beginTransmission(MPU);
  Wire.write(address);
  Wire.write(value);
  return Wire.endTransmission() == 0;
}

void printAcceleration() {
  if (!accelerometerAwake) accelerometerAwake = writeRegister(POWER, 0) && writeRegister(RANGE, FOUR_G);
  Wire.beginTransmission(MPU);
  Wire.write(ACCELERATION);
  if (!accelerometerAwake || Wire.endTransmission(false) != 0 || Wire.requestFrom(MPU, (byte)6) != 6) {
    accelerometerAwake = false;
    Serial.println("A,nan,nan,nan");
    return;
  }
  Serial.print('A');
  for (byte axis = 0; axis < 3; axis++) {
    uint16_t high = Wire.read();
    Serial.print(',');
    Serial.print((int16_t)(high << 8 | Wire.read()));
  }
  Serial.println();
}

// How long the pin stayed at this level, or the limit.
unsigned long timeAt(byte pin, int level, unsigned long limitUs) {
  unsigned long began = micros();
  while (digitalRead(pin) == level) {
    if (micros() - began >= limitUs) return limitUs;
  }
  return micros() - began;
}

void printRange(byte sonar) {
  digitalWrite(TRIGGER_PIN[sonar], HIGH);
  delayMicroseconds(10);
  digitalWrite(TRIGGER_PIN[sonar], LOW);
  bool answers = timeAt(ECHO_PIN[sonar], LOW, ANSWER_US) < ANSWER_US;
  unsigned long echoUs = timeAt(ECHO_PIN[sonar], HIGH, FAR_US);
  Serial.print(LABEL[sonar]);
  Serial.print(',');
  if (answers) Serial.println(echoUs * FAR_MM / FAR_US);
  else Serial.println("nan");
}

void setup() {
  Serial.begin(115200);
  Wire.begin();
  Wire.setClock(400000);
  for (byte sonar = 0; sonar < SONARS; sonar++) pinMode(TRIGGER_PIN[sonar], OUTPUT);
}

void loop() {
  if (micros() - lastUs < PERIOD_US) return;
  lastUs += PERIOD_US;
  printAcceleration();
  if (beat % 3 == 0) printRange(beat / 3);
  beat = (beat + 1) % (3 * SONARS);
}
