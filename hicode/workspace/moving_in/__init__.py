"""What users bring from Claude Code and Codex: where it lies, how it is read, and what its rules cover."""
