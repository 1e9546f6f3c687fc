"""Sets the timing model beside times that were measured on GPUs."""
