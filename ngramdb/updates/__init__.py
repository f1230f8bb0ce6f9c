"""The operations that change what a store holds, and the check that verifies it."""
