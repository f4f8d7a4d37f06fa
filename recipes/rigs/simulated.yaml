# The Rainy Screens rig in software: a 2560x1440 screen, tilted glass, a 7.5 MP camera.
camera: {use: simulated}
display: {use: simulated, width: 2560, height: 1440}
sprayer: {use: simulated}
geometry: {screen_to_lens_mm: 320, screen_to_glass_mm: 170, tilt_deg: 20}
