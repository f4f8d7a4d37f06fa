"""Water on glass and its optics, shared by `Rain`, the simulated rig and training."""
