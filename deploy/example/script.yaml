# Any other tier gets INVALID_ARGUMENT.
valid-parameters:
  tier: [silver, gold]
