"""This node among the others: its health, its reports and the switches."""
