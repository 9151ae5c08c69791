"""Query encoders: from text to term weights. Torch and Java load only with the encoder that needs them."""
