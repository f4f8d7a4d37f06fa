"""A pump and accessories on an Arduino. The firmware is the sketch in `rainrig_pump`."""
