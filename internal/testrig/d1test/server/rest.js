// A stand-in for the /query route of D1's REST API. Its errors imitate the
// hosted API's. It has no quota, no transient faults and no 30-second deadline.

class ApiError extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

const malformed = (why) => new ApiError(400, 7400, `The request is malformed: ${why}`);

// Cuts at semicolons outside quotes and comments. Triggers are not understood.
function split(sql) {
  if (!sql.includes(";")) return [sql];
  const lexeme = /--[^\n]*|\/\*[^]*?(?:\*\/|$)|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\w+|\S/g;
  const statements = [];
  let start = -1;
  let end = 0;
  for (const { 0: text, index } of sql.matchAll(lexeme)) {
    if (text === ";") {
      if (start >= 0) statements.push(sql.slice(start, end));
      start = -1;
    } else if (!text.startsWith("--") && !text.startsWith("/*")) {
      if (start < 0) start = index;
      end = index + text.length;
    }
  }
  if (start >= 0) statements.push(sql.slice(start, end));
  return statements;
}

function queriesOf(text) {
  let body;
  try {
    body = JSON.parse(text);
  } catch {
    throw malformed("invalid JSON");
  }
  const entries = body?.batch ?? [body];
  if (!Array.isArray(entries)) throw malformed("batch must be an array");
  return entries.flatMap((entry) => {
    if (typeof entry?.sql !== "string") throw malformed("sql must be a string");
    const params = entry.params ?? [];
    // Stricter than the hosted API is said to be, so that a client cannot come to rely on more.
    if (!Array.isArray(params) || params.some((value) => value !== null && typeof value !== "string")) {
      throw malformed("params must be an array of strings and nulls");
    }
    const parts = split(entry.sql);
    if (parts.length > 1 && params.length > 0) throw malformed("params with multiple statements is not supported");
    return parts.map((sql) => ({ sql, params }));
  });
}

async function query(request, env) {
  const text = await request.text();
  const route = /^\/client\/v4\/accounts\/([^/]+)\/d1\/database\/([^/]+)\/query$/.exec(new URL(request.url).pathname);
  if (!route || request.method !== "POST") throw new ApiError(404, 7000, "No route for that URI");
  if (request.headers.get("Authorization") !== `Bearer ${env.TOKEN}`) throw new ApiError(401, 10000, "Authentication error");
  if (route[1] !== env.ACCOUNT) {
    throw new ApiError(403, 7403, "The given account is not valid or is not authorized to access this service");
  }
  if (route[2] !== env.DATABASE) throw new ApiError(404, 7404, `The database ${route[2]} could not be found`);

  const statements = queriesOf(text).map(({ sql, params }) => env.DB.prepare(sql).bind(...params));
  try {
    return await env.DB.batch(statements);
  } catch (error) {
    throw new ApiError(400, 7500, error.message.replace(/^D1_ERROR: /, ""));
  }
}

export default {
  async fetch(request, env) {
    try {
      return Response.json({ result: await query(request, env), errors: [], messages: [], success: true });
    } catch (error) {
      const errors = [{ code: error.code ?? 7500, message: error.message }];
      return Response.json({ result: [], errors, messages: [], success: false }, { status: error.status ?? 500 });
    }
  },
};
