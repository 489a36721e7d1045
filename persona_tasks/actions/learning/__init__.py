"""The handlers of learning's actions, for the persona and for the owner."""
