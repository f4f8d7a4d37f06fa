# The same rig for images of about 480x360, under a dense spray.
camera: {use: simulated, width: 1280, height: 960, aperture: 5.6, screen_pitch_mm: 0.3}
display: {use: simulated, width: 800, height: 600}
sprayer: {use: simulated, drops_per_cm2_s: 30, drop_radius_mm: 0.33}
geometry: {screen_to_lens_mm: 320, screen_to_glass_mm: 170, tilt_deg: 20}
