// Daybook's gateway: the /query route of D1's REST API, served from a D1 binding.
// Whoever holds DAYBOOK_SECRET can run any SQL on the databases bound to this Worker.
//
//   POST /accounts/ANY/d1/database/BINDING/query
//   Authorization: Bearer SECRET
//   {"batch": [{"sql": "SELECT ? AS greeting", "params": ["hello"]}]}

const route = /\/accounts\/[^/]+\/d1\/database\/([\w-]+)\/query$/;

export default {
  async fetch(request, env) {
    const secret = typeof env.DAYBOOK_SECRET === "string" ? env.DAYBOOK_SECRET.trim() : "";
    if (!secret) {
      return refuse(request, 401, 10000, "The gateway has no secret; set one with `wrangler secret put DAYBOOK_SECRET`");
    }
    if (!(await sameText(request.headers.get("Authorization") ?? "", `Bearer ${secret}`))) {
      return refuse(request, 401, 10000, "Authentication error");
    }
    const binding = route.exec(new URL(request.url).pathname)?.[1];
    if (!binding || request.method !== "POST") return refuse(request, 404, 7000, "No route for that URI");
    const database = env[binding];
    if (database?.constructor?.name !== "D1Database") {
      return refuse(request, 404, 7404, `The gateway has no D1 binding named ${binding}`);
    }

    let statements;
    try {
      statements = queriesOf(await request.json()).map(({ sql, params }) => database.prepare(sql).bind(...(params ?? [])));
    } catch (error) {
      return failure(400, 7400, `The request is malformed: ${error.message}`);
    }
    let result;
    try {
      // One transaction: if a statement fails, the binding rolls back the whole batch.
      result = await database.batch(statements);
    } catch (error) {
      // The client tells an SQL error from a fault of the platform by D1's own words.
      return failure(400, 7500, error.message.replace(/^D1_ERROR: /, ""));
    }
    return Response.json({ success: true, errors: [], messages: [], result });
  },
};

function queriesOf(body) {
  const queries = body?.batch ?? [body];
  if (!Array.isArray(queries) || queries.length === 0) throw new Error("batch must be an array of statements");
  for (const query of queries) {
    if (typeof query?.sql !== "string") throw new Error("sql must be a string");
    const params = query.params ?? [];
    if (!Array.isArray(params) || params.some((value) => value !== null && typeof value !== "string")) {
      throw new Error("params must be an array of strings and nulls");
    }
  }
  return queries;
}

// Digests have one length, so the time taken tells nothing about the secret.
async function sameText(a, b) {
  const digest = (text) => crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  return crypto.subtle.timingSafeEqual(await digest(a), await digest(b));
}

// A reply sent while the client is still writing can be lost with the connection,
// so the body is first read and thrown away.
async function refuse(request, status, code, message) {
  await request.body?.pipeTo(new WritableStream());
  return failure(status, code, message);
}

function failure(status, code, message) {
  return Response.json({ success: false, errors: [{ code, message }], messages: [], result: null }, { status });
}
