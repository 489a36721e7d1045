"""Isolated tasks and their patches."""


def patch_of(rig, card):
    return rig.content(card, card["patch"]["documentId"]).decode()


def isolated(rig, prompt, worker="sh", **more):
    card = rig.run(
        f"set -e\n{prompt}" if worker.endswith("sh") else prompt, worker, isolate=True, **more
    )
    assert card["status"] == "completed", (
        card,
        card["transcriptDocumentId"] and rig.transcript(card),
    )
    return card
