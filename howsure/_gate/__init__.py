"""The one core that passes or holds a case. Every form of the gate is an adapter around it."""
