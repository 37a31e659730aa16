"""The replay benchmark: python -m tools.replay FOLDER"""
