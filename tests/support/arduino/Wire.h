// Just enough of an Arduino to run a sketch on a virtual clock, with an MPU-6050 on its I2C bus.
// The sonar on pins 2 and 3 is 250 mm from a wall, that on 4 and 5 sees nothing, and none is on 6 and 7.
// After 2 s, the accelerometer feels half a g against its x axis. Each line follows its time in µs.

#include <cstdint>
#include <iostream>
#include <sstream>

typedef uint8_t byte;
enum { LOW, HIGH, OUTPUT };
static unsigned long nowUs = 0, triggeredUs[8];

unsigned long micros() { return nowUs += 4; }
void delayMicroseconds(unsigned long us) { nowUs += us; }
void pinMode(byte, int) {}
void digitalWrite(byte pin, int) { triggeredUs[pin] = nowUs; }
int digitalRead(byte pin) {
  unsigned long since = nowUs - triggeredUs[pin - 1], echoUs = pin == 3 ? 2 * 250 / 0.343 : pin == 5 ? 38000 : 0;
  return since >= 450 && since < 450 + echoUs;
}

struct {
  std::ostringstream line;
  void begin(long) {}
  template <class T> void print(T value) { line << value; }
  template <class T> void println(T value) { print(value), println(); }
  void println() { std::cout << nowUs << ' ' << line.str() << '\n', line.str(""); }
} Serial;

struct {
  byte registers[128] = {}, at = 0, written = 0, device = 0;
  void begin() { registers[0x6B] = 0x40; }  // asleep
  void setClock(long) {}
  void beginTransmission(byte address) { device = address, written = 0; }
  void write(byte value) { written++ ? registers[at] = value : at = value; }
  byte endTransmission(bool = true) { return device == 0x68 ? 0 : 2; }
  byte requestFrom(byte, byte count) {
    int perG = registers[0x6B] & 0x40 ? 0 : 16384 >> (registers[0x1C] >> 3 & 3);
    int values[] = {nowUs > 2000000 ? -perG / 2 : 0, 0, perG};
    for (int axis = 0; axis < 3; axis++) registers[0x3B + 2 * axis] = values[axis] >> 8, registers[0x3C + 2 * axis] = values[axis];
    return count;
  }
  int read() { return registers[at++]; }
} Wire;

void setup(), loop();
int main() {
  for (setup(); nowUs < 3000000;) loop();
}
