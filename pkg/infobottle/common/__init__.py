"""What every topic uses: arrays, devices, checks, errors and text."""
