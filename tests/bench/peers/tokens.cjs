// What both peers with a store ask of a token: its HS256 signature, and that it has not expired.
const { createHmac, timingSafeEqual } = require("node:crypto");

exports.identify = (token) => {
  const cut = token?.lastIndexOf(".") ?? -1;
  if (cut < 0) return null;
  const signed = token.slice(0, cut);
  const given = Buffer.from(token.slice(cut + 1), "base64url");
  const due = createHmac("sha256", process.env.TOKEN_SECRET).update(signed).digest();
  if (given.length !== due.length || !timingSafeEqual(given, due)) return null;
  const { sub, exp } = JSON.parse(Buffer.from(signed.slice(signed.indexOf(".") + 1), "base64url"));
  return exp * 1000 > Date.now() ? sub : null;
};
