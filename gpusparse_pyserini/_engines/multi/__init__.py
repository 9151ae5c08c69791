"""Engines that are made of several: on one machine, or on a Ray cluster."""
