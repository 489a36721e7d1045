"""Gives a worker's private home the user's identity, toolchains, registries and package caches."""
