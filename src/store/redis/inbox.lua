-- last-id            the latest id
-- inboxes            hash: inbox -> number of entries
-- entry:ID           hash: inbox, chat, at, message, progress, sender, last-part
-- dead:ID            the same with a reason; expires
-- dead-ids           sorted set: id by id
-- dead-ends          sorted set: id by the time when it expires
-- And for each inbox, under in:LENGTH:INBOX:
--   due              sorted set: chat by when it is due. A lease of version 1 has its end here
--   chat:CHAT        sorted set: id by id
--   lease:CHAT       hash: holder, token
--   news:HOLDER      set of chats; expires
--   seen:KEY         expires
-- Version 2 adds:
-- clock              hash: latest, ahead
-- parts:ID           what was appended to the entry's progress
-- chats              sorted set: CHAT NUL INBOX, for each chat with entries or a lease, in their own order
-- dead-chats, dead-chat-ends   an index of the dead letters, by CHAT NUL ID
-- And for each inbox:
--   seen:SHA1        in place of seen:KEY, whose key has a chat's id and must outlast its erasing
--   senders          hash: sender -> number of entries
--   holders          hash: holder -> its term, what remained of that, and when
--   held:HOLDER      hash: chat -> token

-- A holder that is alive asks for its news many times a second.
local NEWS_KEPT = 60000
-- A pause this long between two polls is no sign that the store was down.
local USUAL_SILENCE = 200

local function within(inbox)
  return prefix .. 'in:' .. #inbox .. ':' .. inbox .. ':'
end

local function within_2(inbox)
  return prefix_2 .. 'in:' .. #inbox .. ':' .. inbox .. ':'
end

local CHATS = prefix_2 .. 'chats'
local DEAD = {
  names = prefix_2 .. 'dead-chats',
  ends = prefix_2 .. 'dead-chat-ends',
  key_of = function(name) return prefix .. 'dead:' .. name:match('%z0*(%d+)$') end,
}

-- The id has 16 digits, so that the names sort by it.
local function dead_name(chat, id)
  return chat .. '\0' .. string.rep('0', 16 - #id) .. id
end

local function seen_key(inbox, key)
  return within_2(inbox) .. 'seen:' .. redis.sha1hex(key)
end

-- The time of entries, chats and holders: the server's plus `ahead`, and never before `latest`. So it
-- does not go back when the server's does. Only a request that writes anyway notes it, once a second.
local function inbox_time(is_writing)
  local clock = call('HMGET', prefix_2 .. 'clock', 'latest', 'ahead')
  local latest, shifted = tonumber(clock[1] or 0), now + (clock[2] or 0)
  if shifted < latest then
    call('HSET', prefix_2 .. 'clock', 'ahead', latest - now)
    return latest
  elseif is_writing and shifted - latest >= 1000 then
    call('HSET', prefix_2 .. 'clock', 'latest', shifted)
  end
  return shifted
end

local function count(hash, name, more)
  if call('HINCRBY', hash, name, more) <= 0 then
    call('HDEL', hash, name)
  end
end

local function has_at_least(hash, name, most)
  return tonumber(call('HGET', hash, name) or 0) >= tonumber(most)
end

local function append(inbox, chat, message, progress, sender)
  local scope, at = within(inbox), inbox_time(true)
  local id = string.format('%d', call('INCR', prefix .. 'last-id'))
  call('HSET', prefix .. 'entry:' .. id,
    'inbox', inbox, 'chat', chat, 'at', at, 'message', message, 'progress', progress)
  if sender then
    upgrade()
    call('HSET', prefix .. 'entry:' .. id, 'sender', sender)
    count(within_2(inbox) .. 'senders', sender, 1)
  end
  call('ZADD', scope .. 'chat:' .. chat, id, id)
  call('ZADD', CHATS, 0, chat .. '\0' .. inbox)
  count(prefix .. 'inboxes', inbox, 1)
  local holder = call('HGET', scope .. 'lease:' .. chat, 'holder')
  if holder then
    call('SADD', scope .. 'news:' .. holder, chat)
    call('PEXPIRE', scope .. 'news:' .. holder, NEWS_KEPT)
  else
    call('ZADD', scope .. 'due', 'LT', at, chat)
  end
end

-- Says whether the letter was still kept.
local function unlist(id)
  call('ZREM', prefix .. 'dead-ids', id)
  call('ZREM', prefix .. 'dead-ends', id)
  local chat = call('HGET', prefix .. 'dead:' .. id, 'chat')
  local was_kept = call('DEL', prefix .. 'dead:' .. id)
  if chat then
    reindex(DEAD, dead_name(chat, id))
  end
  return was_kept
end

local function prune_dead()
  for _, id in ipairs(call('ZRANGE', prefix .. 'dead-ends', '-inf', now, 'BYSCORE', 'LIMIT', 0, 16)) do
    unlist(id)
  end
end

-- Without a key `keep` is empty. The share is optional.
function requests.insert(inbox, chat, message, capacity, key, keep, sender, per_sender, per_chat)
  local seen = keep ~= '' and seen_key(inbox, key)
  if seen and call('EXISTS', seen, within(inbox) .. 'seen:' .. key) > 0 then
    return 'duplicate'
  elseif sender and has_at_least(within_2(inbox) .. 'senders', sender, per_sender) then
    return 'sender'
  elseif sender and call('ZCARD', within(inbox) .. 'chat:' .. chat) >= tonumber(per_chat) then
    return 'chat'
  elseif has_at_least(prefix .. 'inboxes', inbox, capacity) then
    return 'full'
  end
  if seen then
    upgrade()
    put(seen, '', keep)
  end
  append(inbox, chat, message, '', sender)
  return 'stored'
end

local function set_term(inbox, holder, term, remaining, at)
  call('HSET', within_2(inbox) .. 'holders', holder, string.format('%d %d %d', term, remaining, at))
end

function requests.renew(inbox, holder, term)
  set_term(inbox, holder, term, term, inbox_time(true))
end

-- Gives the holders whose term is over. Each is written at most ten times in a term.
local function run_down_terms(inbox, at)
  local scope, lapsed = within_2(inbox), {}
  local holders = call('HGETALL', scope .. 'holders')
  for index = 1, #holders, 2 do
    local holder = holders[index]
    local term, before, checked_at = holders[index + 1]:match('(%d+) (%d+) (%d+)')
    local passed = math.max(at - checked_at, 0)
    local counted = math.min(passed, math.max(math.floor(term / 5), USUAL_SILENCE))
    local remaining = math.max(before - counted, 0)
    if remaining == 0 then
      lapsed[#lapsed + 1] = holder
    end
    if remaining == 0 or passed >= term / 10 then
      if call('EXISTS', scope .. 'held:' .. holder) == 0 then
        call('HDEL', scope .. 'holders', holder)
      elseif remaining ~= tonumber(before) then
        set_term(inbox, holder, term, remaining, at)
      end
    end
  end
  return lapsed
end

local function end_lease(inbox, chat, holder)
  call('DEL', within(inbox) .. 'lease:' .. chat)
  call('SREM', within(inbox) .. 'news:' .. holder, chat)
  call('HDEL', within_2(inbox) .. 'held:' .. holder, chat)
end

function requests.acquire(inbox, holder, token, term, limit)
  local scope, leases, at = within(inbox), {}, inbox_time(false)
  local news, room = scope .. 'news:' .. holder, math.min(tonumber(limit), 2 ^ 31 - 1)
  local function take(chats)
    for _, chat in ipairs(chats) do
      upgrade()
      local lease = scope .. 'lease:' .. chat
      local earlier = call('HMGET', lease, 'holder', 'token')
      local own = earlier[1] == holder and earlier[2] or token
      if earlier[1] then
        end_lease(inbox, chat, earlier[1])
      end
      call('HSET', lease, 'holder', holder, 'token', own)
      call('HSET', within_2(inbox) .. 'held:' .. holder, chat, own)
      call('ZREM', scope .. 'due', chat)
      leases[#leases + 1] = { chat, own }
    end
  end
  -- All are chosen before any is taken, so that none is chosen again as the holder's own.
  local abandoned = {}
  for _, lapsed in ipairs(run_down_terms(inbox, at)) do
    local held = within_2(inbox) .. 'held:' .. lapsed
    for _, chat in ipairs(call('HRANDFIELD', held, room - #abandoned)) do
      abandoned[#abandoned + 1] = chat
      call('HDEL', held, chat)
    end
  end
  take(abandoned)
  take(call('ZRANGE', scope .. 'due', '-inf', at, 'BYSCORE', 'LIMIT', 0, room - #leases))
  for _, chat in ipairs(call('SPOP', news, 256)) do
    local lease = call('HMGET', scope .. 'lease:' .. chat, 'holder', 'token')
    if lease[1] == holder then
      leases[#leases + 1] = { chat, lease[2] }
    end
  end
  if #leases > 0 then
    requests.renew(inbox, holder, term)
  end
  prune_dead()
  return leases
end

function requests.leases(inbox, holder)
  local held, leases = call('HGETALL', within_2(inbox) .. 'held:' .. holder), {}
  for index = 1, #held, 2 do
    leases[#leases + 1] = { held[index], held[index + 1] }
  end
  return leases
end

local function whole_progress(id, start)
  return (start or '') .. (call('GET', prefix_2 .. 'parts:' .. id) or '')
end

function requests.read(inbox, chat, after, limit)
  local ids, entries, at = within(inbox) .. 'chat:' .. chat, {}, inbox_time(false)
  for _, id in ipairs(call('ZRANGE', ids, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, limit)) do
    local entry = call('HMGET', prefix .. 'entry:' .. id, 'at', 'message', 'progress')
    -- An entry that the server has evicted reads as empty, and so becomes a dead letter.
    local age = math.max(at - (entry[1] or at), 0)
    entries[#entries + 1] = { id, age, entry[2] or '', whole_progress(id, entry[3]) }
  end
  return entries
end

-- `number` is that of a part, or how long to keep a dead letter.
local function change(inbox, chat, kind, id, value, number)
  local ids, entry = within(inbox) .. 'chat:' .. chat, prefix .. 'entry:' .. id
  local parts = prefix_2 .. 'parts:' .. id
  if not call('ZSCORE', ids, id) then
    return
  elseif kind == 'message' then
    return call('HSET', entry, kind, value)
  elseif kind == 'progress' then
    call('DEL', parts)
    return call('HSET', entry, kind, value, 'last-part', 0)
  elseif kind == 'append' then
    if not has_at_least(entry, 'last-part', number) then
      call('APPEND', parts, value)
      call('HSET', entry, 'last-part', number)
    end
    return
  end
  local sender = call('HGET', entry, 'sender')
  if sender then
    count(within_2(inbox) .. 'senders', sender, -1)
  end
  if kind == 'bury' then
    local progress = whole_progress(id, call('HGET', entry, 'progress'))
    call('HSET', entry, 'inbox', inbox, 'chat', chat, 'at', now, 'reason', value, 'progress', progress)
    call('RENAME', entry, prefix .. 'dead:' .. id)
    call('PEXPIRE', prefix .. 'dead:' .. id, number)
    call('ZADD', prefix .. 'dead-ids', id, id)
    call('ZADD', prefix .. 'dead-ends', now + number, id)
    reindex(DEAD, dead_name(chat, id))
  end
  call('DEL', entry, parts)
  call('ZREM', ids, id)
  count(prefix .. 'inboxes', inbox, -1)
end

-- With 'keep' for `seen` the lease stays. The changes follow, four arguments to each.
function requests.write(inbox, chat, token, seen, wait)
  local scope = within(inbox)
  local held = call('HMGET', scope .. 'lease:' .. chat, 'holder', 'token')
  if held[2] ~= token then
    return 0
  end
  for at = 8, #ARGV, 4 do
    change(inbox, chat, unpack(ARGV, at, at + 3))
  end
  if seen ~= 'keep' then
    end_lease(inbox, chat, held[1])
    local last = call('ZRANGE', scope .. 'chat:' .. chat, -1, -1)[1]
    if last then
      local is_unseen = tonumber(last) > tonumber(seen)
      call('ZADD', scope .. 'due', inbox_time(true) + (is_unseen and 0 or wait), chat)
    else
      call('ZREM', CHATS, chat .. '\0' .. inbox)
    end
  end
  return 1
end

function requests.backlog()
  local dead = call('ZCOUNT', prefix .. 'dead-ends', now + 1, '+inf')
  return { call('HGETALL', prefix .. 'inboxes'), dead }
end

-- For a key under an inbox: that inbox, and the rest of the key.
local function split_key(key, version_prefix)
  local start = version_prefix .. 'in:'
  if key:sub(1, #start) == start then
    local length, rest = key:match('^(%d+):(.*)', #start + 1)
    if length then
      return rest:sub(1, tonumber(length)), rest:sub(length + 2)
    end
  end
end

-- One step of a scan: the next cursor, and the inboxes that it met.
function requests.inbox_names(cursor)
  local names, is_met = {}, {}
  local page = call('SCAN', cursor, 'COUNT', 1000)
  for _, key in ipairs(page[2]) do
    local name = split_key(key, prefix) or split_key(key, prefix_2)
    if name and not is_met[name] then
      is_met[name], names[#names + 1] = true, name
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

