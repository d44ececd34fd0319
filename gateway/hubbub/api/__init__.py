"""The contract with plugins: hooks, the node, messages and verdicts. Plugins import it from `hubbub`."""
