"""What every layer uses: options, fields, errors and small device functions."""
