# Lets Home Assistant's add-on store add this repository. config.yaml is the add-on.
name: spkstream
