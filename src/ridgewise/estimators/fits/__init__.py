"""What `KernelRidge.fit` leaves behind: one immutable class for each kind of model."""
