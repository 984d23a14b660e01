"""What a person works through: incidents, their footage and their marks."""
