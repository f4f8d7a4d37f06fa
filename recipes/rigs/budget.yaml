# A webcam, a spare monitor, a sheet of glass and a spray bottle.
camera: {use: webcam, width: 1920, height: 1080, shutter: 1/30}
display: {use: monitor}              # with several monitors, add `screen:`
sprayer: {use: manual}
geometry: {screen_to_lens_mm: 500, screen_to_glass_mm: 400, tilt_deg: 20}
