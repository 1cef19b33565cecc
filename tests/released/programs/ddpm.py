images = system.sample(16, seed=0, sampler={"type": "ddim", "steps": 50}, label="triangle", guidance=3)
system.denoiser(images, 499)  # the step counts from 0
system.interpolate(images[0], images[1], 8)
