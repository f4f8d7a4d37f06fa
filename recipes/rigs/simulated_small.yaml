# The same rig with a small, coarse screen and a finer spray, for demos and tests.
camera: {use: simulated, width: 640, height: 384, aperture: 6.3, screen_pitch_mm: 0.5}
display: {use: simulated, width: 480, height: 270}
sprayer: {use: simulated, drops_per_cm2_s: 4, drop_radius_mm: 0.4}
geometry: {screen_to_lens_mm: 320, screen_to_glass_mm: 170, tilt_deg: 20}
