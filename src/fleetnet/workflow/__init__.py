"""From a source of data to a result and its folder. Python and the commands both call this."""
