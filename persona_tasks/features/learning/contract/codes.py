"""Learning's names for failures."""

from persona_tasks.contract.errors import Code

# What learning's actions call the failures that they share with the rest.
LEARNING_CODES = {
    Code.INVALID: Code.LEARN_INVALID_ARGUMENT,
    Code.ACTION_INVALID: Code.LEARN_INVALID_ARGUMENT,
    Code.NOT_FOUND: Code.LEARN_NOT_FOUND,
    Code.DOCUMENT_NOT_FOUND: Code.LEARN_NOT_FOUND,
    Code.ARTIFACT_PATH: Code.LEARN_NOT_FOUND,
    Code.SOURCE_REVOKED: Code.LEARN_FORGOTTEN,
    Code.STORAGE: Code.LEARN_STORAGE_ERROR,
}
