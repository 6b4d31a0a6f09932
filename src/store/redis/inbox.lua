-- last-id            the latest id
-- inboxes            hash: inbox -> number of entries
-- entry:ID           hash: inbox, chat, at, message, progress
-- dead:ID            the same with a reason; expires
-- dead-ids           sorted set: id by id
-- dead-ends          sorted set: id by the time when it expires
-- And for each inbox, under in:LENGTH:INBOX:
--   due              sorted set: chat by when it is due, which under a lease is the end of that
--   chat:CHAT        sorted set: id by id
--   lease:CHAT       hash: holder, token
--   news:HOLDER      set of chats; expires
--   seen:KEY         expires

-- A holder that is alive asks for its news many times a second.
local NEWS_KEPT = 60000

local function within(inbox)
  return prefix .. 'in:' .. #inbox .. ':' .. inbox .. ':'
end

local function count(inbox, more)
  if call('HINCRBY', prefix .. 'inboxes', inbox, more) <= 0 then
    call('HDEL', prefix .. 'inboxes', inbox)
  end
end

local function append(inbox, chat, message, progress)
  local scope = within(inbox)
  local id = string.format('%d', call('INCR', prefix .. 'last-id'))
  call('HSET', prefix .. 'entry:' .. id,
    'inbox', inbox, 'chat', chat, 'at', now, 'message', message, 'progress', progress)
  call('ZADD', scope .. 'chat:' .. chat, id, id)
  count(inbox, 1)
  local holder = call('HGET', scope .. 'lease:' .. chat, 'holder')
  if holder then
    call('SADD', scope .. 'news:' .. holder, chat)
    call('PEXPIRE', scope .. 'news:' .. holder, NEWS_KEPT)
  else
    call('ZADD', scope .. 'due', 'LT', now, chat)
  end
end

-- Says whether the letter was still kept.
local function unlist(id)
  call('ZREM', prefix .. 'dead-ids', id)
  call('ZREM', prefix .. 'dead-ends', id)
  return call('DEL', prefix .. 'dead:' .. id)
end

local function prune_dead()
  for _, id in ipairs(call('ZRANGE', prefix .. 'dead-ends', '-inf', now, 'BYSCORE', 'LIMIT', 0, 16)) do
    unlist(id)
  end
end

function requests.insert(inbox, chat, message, capacity, key, keep)
  local seen = key and within(inbox) .. 'seen:' .. key
  if seen and call('EXISTS', seen) == 1 then
    return 'duplicate'
  end
  if tonumber(call('HGET', prefix .. 'inboxes', inbox) or 0) >= tonumber(capacity) then
    return 'full'
  end
  if seen then
    put(seen, '', keep)
  end
  append(inbox, chat, message, '')
  return 'stored'
end

function requests.acquire(inbox, holder, token, term, limit)
  local scope, leases = within(inbox), {}
  local news = scope .. 'news:' .. holder
  for _, chat in ipairs(call('ZRANGE', scope .. 'due', '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)) do
    local lease = scope .. 'lease:' .. chat
    if call('HGET', lease, 'holder') ~= holder then
      call('HSET', lease, 'holder', holder, 'token', token)
    end
    call('ZADD', scope .. 'due', now + term, chat)
    call('SREM', news, chat)
    leases[#leases + 1] = { chat, call('HGET', lease, 'token') }
  end
  for _, chat in ipairs(call('SPOP', news, 256)) do
    local lease = call('HMGET', scope .. 'lease:' .. chat, 'holder', 'token')
    if lease[1] == holder then
      leases[#leases + 1] = { chat, lease[2] }
    end
  end
  prune_dead()
  return leases
end

function requests.read(inbox, chat, after, limit)
  local ids, entries = within(inbox) .. 'chat:' .. chat, {}
  for _, id in ipairs(call('ZRANGE', ids, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, limit)) do
    local entry = call('HMGET', prefix .. 'entry:' .. id, 'at', 'message', 'progress')
    -- An entry that the server has evicted reads as empty, and so becomes a dead letter.
    entries[#entries + 1] = { id, math.max(now - (entry[1] or now), 0), entry[2] or '', entry[3] or '' }
  end
  return entries
end

local function change(inbox, chat, kind, id, value, keep)
  local ids, entry = within(inbox) .. 'chat:' .. chat, prefix .. 'entry:' .. id
  if not call('ZSCORE', ids, id) then
    return
  elseif kind == 'message' or kind == 'progress' then
    return call('HSET', entry, kind, value)
  elseif kind == 'bury' then
    call('HSET', entry, 'inbox', inbox, 'chat', chat, 'at', now, 'reason', value)
    call('RENAME', entry, prefix .. 'dead:' .. id)
    call('PEXPIRE', prefix .. 'dead:' .. id, keep)
    call('ZADD', prefix .. 'dead-ids', id, id)
    call('ZADD', prefix .. 'dead-ends', now + keep, id)
  else
    call('DEL', entry)
  end
  call('ZREM', ids, id)
  count(inbox, -1)
end

-- An empty `seen` renews the lease, and 'keep' leaves it. The changes follow, four arguments to each.
function requests.write(inbox, chat, token, seen, span)
  local scope = within(inbox)
  local lease = scope .. 'lease:' .. chat
  local held = call('HMGET', lease, 'holder', 'token')
  if held[2] ~= token then
    return 0
  end
  for at = 8, #ARGV, 4 do
    change(inbox, chat, unpack(ARGV, at, at + 3))
  end
  if seen == 'keep' then
    return 1
  elseif seen ~= '' then
    call('DEL', lease)
    call('SREM', scope .. 'news:' .. held[1], chat)
    local last = call('ZRANGE', scope .. 'chat:' .. chat, -1, -1)[1]
    if not last then
      call('ZREM', scope .. 'due', chat)
      return 1
    elseif tonumber(last) > tonumber(seen) then
      span = 0
    end
  end
  call('ZADD', scope .. 'due', now + span, chat)
  return 1
end

function requests.backlog()
  local dead = call('ZCOUNT', prefix .. 'dead-ends', now + 1, '+inf')
  return { call('HGETALL', prefix .. 'inboxes'), dead }
end

-- One step of a scan: the next cursor, and the inboxes that it met.
function requests.inbox_names(cursor)
  local start, names, is_met = prefix .. 'in:', {}, {}
  local page = call('SCAN', cursor, 'COUNT', 1000)
  for _, key in ipairs(page[2]) do
    if key:sub(1, #start) == start then
      local length, rest = key:match('^(%d+):(.*)', #start + 1)
      local name = length and rest:sub(1, tonumber(length))
      if name and not is_met[name] then
        is_met[name], names[#names + 1] = true, name
      end
    end
  end
  return { page[1], names }
end

function requests.dead_letters(after, limit)
  local letters = {}
  while #letters < tonumber(limit) do
    local id = call('ZRANGE', prefix .. 'dead-ids', '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not id then
      break
    end
    local dead = call('HMGET', prefix .. 'dead:' .. id, 'inbox', 'at', 'reason', 'message')
    if dead[1] then
      letters[#letters + 1] = { id, dead[1], math.max(now - dead[2], 0), dead[3], dead[4] or '' }
    else
      unlist(id)
    end
    after = id
  end
  return letters
end

function requests.replay(id)
  local dead = call('HMGET', prefix .. 'dead:' .. id, 'inbox', 'chat', 'message', 'progress')
  if dead[1] then
    append(dead[1], dead[2], dead[3] or '', dead[4] or '')
  end
  return unlist(id)
end

requests.discard = unlist

