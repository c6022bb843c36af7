"""What the devices print, unasked, on their data lines."""

# 37 bytes, ending in LF CR, the wrong way round.
FLASH_CHECK = b"    Flash CRC successful: 0x0 (0x0)\n\r"
FALLING_ASLEEP = b"processor-sleep\r\n"


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\r\n" for line in lines).encode("latin-1")


IMU_BOOT = _lines("%Hillcrest Labs 10003608", "%emulated sensor hub", "%UART-RVC")


def boot(first_generation: bool) -> bytes:
    built = "2020-01-01-0000-L   "
    if first_generation:
        return _lines("bl-start", built, "RDK by iRobot!", "emulated", built, "battery-current-zero 512")
    return _lines(
        "Soft reset!",
        "\xfeRoomba by iRobot!",
        "emulated",
        built,
        "battery-current-zero 256",
        "",
        "r3-robot/tags/release-emulated-3.8.0:0 CLEAN",
        "flash info crc passed: 1",
    )


def waking(slept_s: int) -> bytes:
    return _lines("key-wakeup", f"slept for {slept_s // 60} minutes {slept_s % 60} seconds")


def charging(charged_s: int, voltage_mv: int, current_ma: int, temperature_c: int) -> bytes:
    minutes, seconds = divmod(charged_s, 60)
    return _lines(
        f"bat:   min {minutes}  sec {seconds}  mV {voltage_mv}  mA {current_ma}  deg-C {temperature_c}  "
    )
