"""What every call passes through, whatever it asks for."""
