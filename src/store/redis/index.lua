-- An index lists keys that may expire, by names of their own:
--   names    sorted set: the names in their own order
--   ends     sorted set: name by the time when its key expires
--   key_of   gives the key of a name

-- Brings an index in line with a key that has changed. It expires with its last key.
local function reindex(index, name)
  local gone = call('ZRANGE', index.ends, '-inf', now - 1, 'BYSCORE', 'LIMIT', 0, 16)
  local expires_at = call('PEXPIRETIME', index.key_of(name))
  if expires_at == -2 then
    gone[#gone + 1] = name
  end
  if #gone > 0 then
    call('ZREM', index.names, unpack(gone))
    call('ZREM', index.ends, unpack(gone))
  end
  if expires_at ~= -2 then
    call('ZADD', index.names, 0, name)
    call('ZADD', index.ends, expires_at == -1 and '+inf' or expires_at, name)
  end
  local last_end = call('ZRANGE', index.ends, -1, -1, 'WITHSCORES')[2]
  for _, key in ipairs({ index.names, index.ends }) do
    if last_end == 'inf' then
      call('PERSIST', key)
    elseif last_end then
      call('PEXPIREAT', key, tonumber(last_end))
    end
  end
end

-- Up to `limit` names that begin with `start`, from `first` on.
local function list(index, start, first, limit)
  local from, page = '[' .. first, {}
  while #page < tonumber(limit) do
    -- No UTF-8 holds the byte 255, so every name with this start sorts before it.
    local name = call('ZRANGE', index.names, from, '(' .. start .. '\255', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not name then
      break
    elseif call('EXISTS', index.key_of(name)) == 1 then
      page[#page + 1] = name
    else
      -- It has expired, and the next listing need not pass it again.
      call('ZREM', index.names, name)
      call('ZREM', index.ends, name)
    end
    from = '(' .. name
  end
  return page
end

