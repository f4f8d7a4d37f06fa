// RainRig pump controller, for an Arduino Uno R3 or Nano (ATmega328P), or an Uno R4.
//
// The pump runs only during a lease, which the firmware limits to MAX_LEASE_MS and ends by itself.
//
// Every output of the pump and the valves has an active-low counterpart, so a relay board of either
// kind is off from the first instruction, with nothing to configure. A spare pin is an input until
// its first command gives its polarity, and is then leased like the pump.
//
// Protocol 1, at 115200 baud. A line is "<number> <command>*<CRC-8 of what precedes it, in hex>".
// A reply repeats its request's number. A corrupt line gets no reply and changes nothing.
//   HELLO                                            ->  RAINRIG 1
//   SPRAY <power 0-255> <ms> <valve bits> <flags>    ->  OK | EMPTY
//   STOP                                             ->  OK
//   PIN <pin> <level 0-255> <ms> <1 if active low>   ->  OK
//   anything else                                    ->  BAD

#include <Arduino.h>

// If this program ever hangs, the watchdog resets the chip with everything off.
#if defined(__AVR_ATmega328P__)
#include <avr/sleep.h>
#include <avr/wdt.h>
void startWatchdog() {
  MCUSR = 0;
  wdt_enable(WDTO_500MS);
}
void refreshWatchdog() { wdt_reset(); }
void waitForInterrupt() { sleep_mode(); }
#elif defined(ARDUINO_ARCH_RENESAS)
#include <WDT.h>
void startWatchdog() { WDT.begin(500); }
void refreshWatchdog() { WDT.refresh(); }
void waitForInterrupt() { delay(1); }
#else
#error "This sketch needs the watchdog of an Uno R3, a classic Nano or an Uno R4."
#endif

const uint8_t PUMP = 5, PUMP_ACTIVE_LOW = 6;
const uint8_t VALVE_COUNT = 4;
const uint8_t VALVES[VALVE_COUNT] = {8, 9, 10, 11};
const uint8_t VALVES_ACTIVE_LOW[VALVE_COUNT] = {A0, A1, A2, A3};
const uint8_t TANK_SWITCH = 2;  // closed to ground while there is water, so a cut wire reads empty
const uint8_t SPARE_COUNT = 4, SPARE_PWM = 3;
const uint8_t SPARES[SPARE_COUNT] = {SPARE_PWM, 4, 7, 12};

const uint8_t FLAG_RELAY = 1, FLAG_TANK_SWITCH = 2;
const uint32_t MAX_LEASE_MS = 10000;
const uint32_t RELAY_PERIOD_MS = 4000, RELAY_DWELL_MS = 500;
const uint32_t TANK_DEBOUNCE_MS = 300;

struct {
  uint32_t startedAt, length;
  uint8_t power, valves, flags;
} lease;

struct {
  uint32_t startedAt, length;
  uint8_t level;
  bool activeLow, isOutput;
} spareLeases[SPARE_COUNT];

bool relayOn;
uint32_t relaySwitchedAt = -RELAY_PERIOD_MS, waterSeenAt = -TANK_DEBOUNCE_MS;

void writeOutputs(uint8_t power, uint8_t valves) {
  analogWrite(PUMP, power);
  digitalWrite(PUMP_ACTIVE_LOW, power == 0);
  for (uint8_t i = 0; i < VALVE_COUNT; i++) {
    digitalWrite(VALVES[i], bitRead(valves, i));
    digitalWrite(VALVES_ACTIVE_LOW[i], !bitRead(valves, i));
  }
}

bool isTankEmpty(uint32_t now) {
  if (digitalRead(TANK_SWITCH) == LOW) waterSeenAt = now;
  return (lease.flags & FLAG_TANK_SWITCH) && now - waterSeenAt >= TANK_DEBOUNCE_MS;
}

// Map power to a slow duty cycle, which continues across leases and respects RELAY_DWELL_MS.
bool computeRelayState(uint32_t now) {
  uint32_t elapsed = now - relaySwitchedAt;
  uint32_t onTime = max(RELAY_PERIOD_MS * lease.power / 255, RELAY_DWELL_MS);
  uint32_t offTime = onTime * (255 - lease.power) / lease.power;
  if (relayOn) return elapsed < onTime || offTime < RELAY_DWELL_MS;
  return elapsed >= max(offTime, RELAY_DWELL_MS);
}

void updateSpare(uint8_t index, uint32_t now) {
  auto &spare = spareLeases[index];
  if (!spare.isOutput) return;
  if (now - spare.startedAt >= spare.length) spare.level = 0;
  if (SPARES[index] == SPARE_PWM) {
    analogWrite(SPARE_PWM, spare.activeLow ? 255 - spare.level : spare.level);
  } else {
    digitalWrite(SPARES[index], (spare.level > 0) != spare.activeLow);
  }
}

// An Uno R3 keeps a level that is written before `pinMode`, and an R4 only one written after it.
void beginOutput(uint8_t pin, bool level) {
  digitalWrite(pin, level);
  pinMode(pin, OUTPUT);
  digitalWrite(pin, level);
}

void updateOutputs() {
  uint32_t now = millis();
  for (uint8_t i = 0; i < SPARE_COUNT; i++) updateSpare(i, now);
  if (isTankEmpty(now) || now - lease.startedAt >= lease.length || !lease.valves) lease.power = 0;
  bool relay = lease.flags & FLAG_RELAY;
  bool on = relay && lease.power && computeRelayState(now);
  if (on != relayOn) relaySwitchedAt = now;
  relayOn = on;
  writeOutputs(relay ? 255 * on : lease.power, lease.power ? lease.valves : 0);
}

uint8_t computeChecksum(const char *text) {
  uint8_t crc = 0;
  while (*text) {
    crc ^= *text++;
    for (uint8_t i = 0; i < 8; i++) crc = crc << 1 ^ (crc & 0x80 ? 0x07 : 0);
  }
  return crc;
}

uint32_t limitLease(unsigned long ms) { return ms < MAX_LEASE_MS ? ms : MAX_LEASE_MS; }

const char *leaseSpare(const char *command) {
  unsigned pin, level, activeLow;
  unsigned long ms;
  if (sscanf(command, "PIN %u %u %lu %u", &pin, &level, &ms, &activeLow) != 4) return "BAD";
  for (uint8_t i = 0; i < SPARE_COUNT; i++) {
    if (SPARES[i] != pin || level > 255 || activeLow > 1) continue;
    if (!spareLeases[i].isOutput) beginOutput(pin, activeLow);
    spareLeases[i] = {uint32_t(millis()), limitLease(ms), uint8_t(level), activeLow == 1, true};
    return "OK";
  }
  return "BAD";
}

const char *executeCommand(const char *command) {
  unsigned power, valves, flags;
  unsigned long ms;
  if (strcmp(command, "HELLO") == 0) return "RAINRIG 1";
  if (strcmp(command, "STOP") == 0) {
    lease.power = 0;
    return "OK";
  }
  if (strncmp(command, "PIN ", 4) == 0) return leaseSpare(command);
  if (sscanf(command, "SPRAY %u %lu %u %u", &power, &ms, &valves, &flags) != 4) return "BAD";
  if (power > 255 || valves >> VALVE_COUNT) return "BAD";
  lease = {uint32_t(millis()), limitLease(ms), uint8_t(power), uint8_t(valves), uint8_t(flags)};
  return isTankEmpty(millis()) ? "EMPTY" : "OK";
}

void handleLine(char *line) {
  char *star = strrchr(line, '*'), *space = strchr(line, ' '), *end;
  if (!star || !space || space > star) return;
  *star = 0;
  if (strtoul(star + 1, &end, 16) != computeChecksum(line) || end != star + 3) return;
  const char *status = executeCommand(space + 1);
  updateOutputs();
  char reply[24], suffix[6];
  snprintf(reply, sizeof reply, "%u %s", atoi(line), status);
  snprintf(suffix, sizeof suffix, "*%02X\n", computeChecksum(reply));
  Serial.print(reply);
  Serial.print(suffix);
}

void setup() {
  beginOutput(PUMP, LOW);
  beginOutput(PUMP_ACTIVE_LOW, HIGH);
  for (uint8_t i = 0; i < VALVE_COUNT; i++) {
    beginOutput(VALVES[i], LOW);
    beginOutput(VALVES_ACTIVE_LOW[i], HIGH);
  }
  pinMode(TANK_SWITCH, INPUT_PULLUP);
  startWatchdog();
  Serial.begin(115200);
}

void loop() {
  static char line[48];
  static uint8_t length;
  refreshWatchdog();
  updateOutputs();
  if (!Serial.available()) waitForInterrupt();  // until the next byte, or the next millisecond
  for (int remaining = Serial.available(); remaining > 0; remaining--) {
    char character = Serial.read();
    if (character == '\n') {
      line[length] = 0;
      length = 0;
      handleLine(line);
    } else if (length < sizeof line - 1) {
      line[length++] = character;
    }
  }
}
