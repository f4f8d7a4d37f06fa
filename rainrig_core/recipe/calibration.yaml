# Stands in for a recipe when `calibrate` or `preview` is given only a rig.
dataset: {use: simulated}
passes: [{name: clear}]
