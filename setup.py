"""Hands the dependency lists in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import setup

settings = ConfigParser()
settings.read("settings.ini", encoding="utf-8")
setup(
    install_requires=settings["requirements"]["runtime"].split(),
    extras_require={name: packages.split() for name, packages in settings["extras"].items()},
)
