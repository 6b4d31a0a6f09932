-- A chat across all the inboxes. Under v2:
--   indexed   set once the indexes have all that version 1 wrote

-- Whether the keys are indexed, and whether version 1 is shut out so that they can stay so.
function requests.index_state()
  return { call('EXISTS', prefix_2 .. 'indexed'), version == '2' and 1 or 0 }
end

local function index_key(key, is_final)
  local inbox, rest = split_key(key, prefix)
  if inbox then
    local kind, name = rest:match('^(%a+):(.*)')
    if kind == 'chat' or kind == 'lease' then
      call('ZADD', CHATS, 0, name .. '\0' .. inbox)
    elseif kind == 'seen' and is_final and call('EXISTS', key) == 1 then
      call('RENAME', key, seen_key(inbox, name))
    end
  elseif key:sub(1, #prefix) == prefix then
    local kind, name = key:match('^(%a+):(.*)', #prefix + 1)
    local chat = kind == 'dead' and call('HGET', key, 'chat')
    if chat then
      reindex(DEAD, dead_name(chat, name))
    elseif kind == 'session' then
      reindex(SESSIONS, name)
    end
  end
end

-- One step of a scan. It gives the next cursor.
function requests.index(cursor, is_final)
  local page = call('SCAN', cursor, 'COUNT', 1000)
  for _, key in ipairs(page[2]) do
    index_key(key, is_final == '1')
  end
  if page[1] == '0' and is_final == '1' then
    call('SET', prefix_2 .. 'indexed', '')
  end
  return page[1]
end

local function inboxes_of(chat)
  local inboxes = {}
  for _, name in ipairs(call('ZRANGE', CHATS, '[' .. chat .. '\0', '(' .. chat .. '\1', 'BYLEX')) do
    local inbox = name:sub(#chat + 2)
    if call('EXISTS', within(inbox) .. 'chat:' .. chat, within(inbox) .. 'lease:' .. chat) > 0 then
      inboxes[#inboxes + 1] = inbox
    else
      -- Version 1 has finished with it.
      call('ZREM', CHATS, name)
    end
  end
  return inboxes
end

local function dead_ids_of(chat, after, limit)
  local ids = {}
  for at, name in ipairs(list(DEAD, chat .. '\0', dead_name(chat, after) .. '\0', limit)) do
    ids[at] = name:match('%z0*(%d+)$')
  end
  return ids
end

-- The first `limit` chats of either index, in no order and perhaps twice. Lua does not sort by bytes.
function requests.chats(start, first, limit)
  local page = {}
  for _, names in ipairs({ CHATS, DEAD.names }) do
    local from, found = '[' .. first .. '\0', 0
    while found < tonumber(limit) do
      local name = call('ZRANGE', names, from, '(' .. start .. '\255', 'BYLEX', 'LIMIT', 0, 1)[1]
      if not name then
        break
      end
      local chat, entries = name:match('^%Z*'), 0
      local inboxes, dead = inboxes_of(chat), #dead_ids_of(chat, '0', math.huge)
      for _, inbox in ipairs(inboxes) do
        entries = entries + call('ZCARD', within(inbox) .. 'chat:' .. chat)
      end
      if #inboxes + dead > 0 then
        page[#page + 1], found = { chat, entries, dead }, found + 1
      end
      from = '[' .. chat .. '\1'
    end
  end
  return page
end

-- The first `limit` of each inbox and of the dead letters, in no order.
function requests.bulk_messages(chat, after, limit)
  local page = {}
  for _, inbox in ipairs(inboxes_of(chat)) do
    local ids = within(inbox) .. 'chat:' .. chat
    for _, id in ipairs(call('ZRANGE', ids, '(' .. after, '+inf', 'BYSCORE', 'LIMIT', 0, limit)) do
      page[#page + 1] = { id, call('HGET', prefix .. 'entry:' .. id, 'message') or '', false }
    end
  end
  for _, id in ipairs(dead_ids_of(chat, after, limit)) do
    local dead = call('HMGET', prefix .. 'dead:' .. id, 'message', 'reason')
    page[#page + 1] = { id, dead[1] or '', dead[2] or '' }
  end
  return page
end

-- Without a token the leases end.
function requests.erase(chat, token)
  upgrade()
  for _, id in ipairs(dead_ids_of(chat, '0', math.huge)) do
    unlist(id)
  end
  for _, inbox in ipairs(inboxes_of(chat)) do
    local scope = within(inbox)
    for _, id in ipairs(call('ZRANGE', scope .. 'chat:' .. chat, 0, -1)) do
      change(inbox, chat, 'remove', id)
    end
    call('ZREM', scope .. 'due', chat)
    local holder = call('HGET', scope .. 'lease:' .. chat, 'holder')
    local held = holder and within_2(inbox) .. 'held:' .. holder
    -- A holder of version 1 has no such hash, and would never answer.
    if token and held and call('HEXISTS', held, chat) == 1 then
      call('HSET', scope .. 'lease:' .. chat, 'token', token)
      call('HSET', held, chat, token)
      call('SADD', scope .. 'news:' .. holder, chat)
      call('PEXPIRE', scope .. 'news:' .. holder, NEWS_KEPT)
    else
      if holder then
        end_lease(inbox, chat, holder)
      end
      call('ZREM', CHATS, chat .. '\0' .. inbox)
    end
  end
end

