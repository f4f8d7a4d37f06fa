// Runs firmware on an emulated ATmega328P, with its UART on a pty.
//
//   avr_bridge FIRMWARE.elf LINK [stepped]
//
// LINK becomes a symbolic link to the pty. Each change of the outputs is printed as
// "seconds pump pump_active_low valves valves_active_low d3 d4 d7 d12". A pump or valve pin that is
// not driven reads as off, and a spare pin as -1. Standard input is a socket, on which each letter
// is echoed once it has taken effect: w and e fill and empty the tank, u and p unplug and plug in
// the serial link, h hangs the program, and t runs it for 10 ms.
//
// The chip runs at wall-clock speed or, if stepped, only after a letter or serial input.

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum { DDRB = 0x24, PORTB, DDRC = 0x27, PORTC, DDRD = 0x2A, PORTD, TCCR0A = 0x44, OCR0B = 0x48 };
enum { TCCR2A = 0xB0, OCR2B = 0xB4 };
enum { STEP_MS = 10, REPLY_MS = 8, CYCLES_PER_MS = 16000, SPARE_FLASH = 0x7000 };

static int pty = -1, far_end = -1;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void plug_in(const char *link) {
  struct termios mode;
  pty = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  unlockpt(pty);
  far_end = open(ptsname(pty), O_RDWR | O_NOCTTY);
  tcgetattr(far_end, &mode);
  cfmakeraw(&mode);
  tcsetattr(far_end, TCSANOW, &mode);
  if (symlink(ptsname(pty), link)) exit(1);
}

static void unplug(const char *link) {
  unlink(link);
  close(pty);
  close(far_end);
  pty = -1;
}

static void transmit(avr_irq_t *irq, uint32_t value, void *unused) {
  char byte = value;
  if (pty >= 0 && write(pty, &byte, 1) < 0) return;  // nobody is listening
}

static void never_sleep(avr_t *avr, avr_cycle_count_t cycles) {}

static int read_spare(uint8_t *memory, int direction_register, int bit) {
  if (!(memory[direction_register] >> bit & 1)) return -1;
  return memory[direction_register + 1] >> bit & 1 ? 255 : 0;
}

static void report(uint8_t *memory, double time_s) {
  static char last[64];
  char state[64];
  int pump = memory[TCCR0A] & 0x20 ? memory[OCR0B] : memory[PORTD] & 0x20 ? 255 : 0;
  snprintf(state, sizeof state, "%d %d %d %d %d %d %d %d", memory[DDRD] & 0x20 ? pump : 0,
           (memory[DDRD] & ~memory[PORTD]) >> 6 & 1, memory[DDRB] & memory[PORTB] & 15,
           memory[DDRC] & ~memory[PORTC] & 15,
           memory[TCCR2A] & 0x20 ? memory[OCR2B] : read_spare(memory, DDRD, 3),
           read_spare(memory, DDRD, 4), read_spare(memory, DDRD, 7), read_spare(memory, DDRB, 4));
  if (strcmp(state, last)) dprintf(3, "%f %s\n", time_s, strcpy(last, state));
}

int main(int count, char **arguments) {
  dup2(1, 3);
  dup2(2, 1);  // simavr's own messages stay out of the report
  static elf_firmware_t firmware;
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  if (count < 3 || elf_read_firmware(arguments[1], &firmware)) return 1;
  firmware.frequency = 1000 * CYCLES_PER_MS;
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->sleep = never_sleep;
  uint32_t no_flags = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
  avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
  avr_irq_register_notify(uart + UART_IRQ_OUTPUT, transmit, NULL);
  plug_in(arguments[2]);
  fcntl(0, F_SETFL, O_NONBLOCK);

  int tank_empty = 0, is_stepped = count > 3, remaining_ms = STEP_MS;
  char pending_letter = 0;
  for (double due = now();; due += 0.001) {
    char letter = 0, bytes[8];
    if (remaining_ms == 0) {
      if (pending_letter && write(0, &pending_letter, 1) < 0) return 0;
      struct pollfd inputs[] = {{0, POLLIN}, {pty, POLLIN}};
      if (is_stepped) poll(inputs, 2, -1);
      if (read(0, &letter, 1) == 0) return 0;
      pending_letter = letter;
      remaining_ms = letter ? STEP_MS : 1;
    }
    remaining_ms--;
    if (letter == 'w' || letter == 'e') tank_empty = letter == 'e';
    if (letter == 'u') unplug(arguments[2]);
    if (letter == 'p') plug_in(arguments[2]);
    if (letter == 'h') {
      memcpy(avr->flash + SPARE_FLASH, "\xff\xcf", 2);  // a jump to itself
      avr->pc = SPARE_FLASH;
      avr->state = cpu_Running;
    }
    avr_ioport_external_t level = {.name = 'D', .mask = 4, .value = tank_empty << 2};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &level);
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), 2), tank_empty);
    int received = pty < 0 ? 0 : read(pty, bytes, sizeof bytes);
    for (int i = 0; i < received; i++) avr_raise_irq(uart + UART_IRQ_INPUT, (uint8_t)bytes[i]);
    if (received > 0 && is_stepped && remaining_ms < REPLY_MS) remaining_ms = REPLY_MS;

    avr_cycle_count_t until = (avr->cycle / CYCLES_PER_MS + 1) * CYCLES_PER_MS;
    while (avr->cycle < until)
      if (avr_run(avr) == cpu_Crashed) return 1;
    due += (avr->cycle - until) / CYCLES_PER_MS * 0.001;
    report(avr->data, due);  // the board's time, which lags the host's on a slow machine
    double ahead = due - now();
    if (ahead > 0 && !is_stepped) usleep(1e6 * ahead);
  }
}
