"""Tables as people save them: any delimiter, encoding or container. Nothing here knows about the IRS."""
