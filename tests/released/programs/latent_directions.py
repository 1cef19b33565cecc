z = system.latents(4, seed=0)  # or system.encode(images), over an O-GAN
system.edit(z, shift_x=3, brightness=-0.1)
system.directions  # unit rows, in the order of system.edits
