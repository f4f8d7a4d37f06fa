# The Rainy Screens rig: a DSLR, a 2560x1440 monitor, tilted glass, and a pump on an Arduino.
# `rainrig doctor` finds your screen and port; `rainrig preview` helps with the shutter speed.
camera: {use: gphoto2, iso: 100, aperture: 11, shutter: 1/10}
display: {use: monitor, screen: 2560x1440}
sprayer: {use: arduino, port: /dev/ttyACM0}
geometry: {screen_to_lens_mm: 320, screen_to_glass_mm: 170, tilt_deg: 20}
