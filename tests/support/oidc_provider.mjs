// npm's oidc-provider on loopback. Prints its issuer. Any password signs in any name.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [folder, client_id, client_secret, redirect] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${folder}/`).resolve("oidc-provider"));
const key = generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" });

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id, client_secret, redirect_uris: [redirect] }],
    clientDefaults: { id_token_signed_response_alg: "EdDSA" },
    jwks: { keys: [key] },
    claims: { profile: ["preferred_username", "roles"] },
    conformIdTokenClaims: false, // puts the roles in the ID token
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, preferred_username: `Nurse ${sub}`, roles: ["sepsi-clinician"] }),
    }),
  });
  // Its pages would fetch a font from the internet.
  provider.use(async (context, next) => {
    context.set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'");
    await next();
  });
  server.on("request", provider.callback());
  console.log(issuer);
});
