"""Workloads drawn at random, to find the slow spots that no suite was written for."""
