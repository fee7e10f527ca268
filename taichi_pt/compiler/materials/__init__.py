"""Material records, textures and albedo tables on the device."""
