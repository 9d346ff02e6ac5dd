"""`prevmon quantify`: estimates of whole files of events, with no configuration or database."""
