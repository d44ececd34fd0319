"""The load generator behind `hubbub bench`. Nothing else imports it."""
