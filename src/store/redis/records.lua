-- Under v2:
--   record:LENGTH:NAMESPACE:KEY  the value; may expire
--   record-keys:NAMESPACE        sorted set: the keys in their own order
--   record-ends:NAMESPACE        sorted set: key by the time when it expires

local function record_of(namespace, key)
  return prefix_2 .. 'record:' .. #namespace .. ':' .. namespace .. ':' .. key
end

local function indexes_of(namespace)
  return prefix_2 .. 'record-keys:' .. namespace, prefix_2 .. 'record-ends:' .. namespace
end

-- Brings the indexes in line with a record that has changed. They expire with their last record.
local function index_record(namespace, key)
  upgrade()
  local keys, ends = indexes_of(namespace)
  local gone = call('ZRANGE', ends, '-inf', now - 1, 'BYSCORE', 'LIMIT', 0, 16)
  local expires_at = call('PEXPIRETIME', record_of(namespace, key))
  if expires_at == -2 then
    gone[#gone + 1] = key
  end
  if #gone > 0 then
    call('ZREM', keys, unpack(gone))
    call('ZREM', ends, unpack(gone))
  end
  if expires_at ~= -2 then
    call('ZADD', keys, 0, key)
    call('ZADD', ends, expires_at == -1 and '+inf' or expires_at, key)
  end
  local last_end = call('ZRANGE', ends, -1, -1, 'WITHSCORES')[2]
  for _, index in ipairs({ keys, ends }) do
    if last_end == 'inf' then
      call('PERSIST', index)
    elseif last_end then
      call('PEXPIREAT', index, tonumber(last_end))
    end
  end
end

function requests.get_record(namespace, key)
  return call('GET', record_of(namespace, key))
end

-- An empty `keep` is for ever. Without a value the record is removed.
function requests.set_record(namespace, key, keep, value)
  local record = record_of(namespace, key)
  if not value then
    call('DEL', record)
  elseif keep == '' then
    call('SET', record, value)
  else
    put(record, value, keep)
  end
  index_record(namespace, key)
end

function requests.swap_record(namespace, key, keep, is_expected, expected, value)
  if call('GET', record_of(namespace, key)) ~= (is_expected == '1' and expected) then
    return 0
  end
  requests.set_record(namespace, key, keep, value)
  return 1
end

-- Gives the sum as text, since Lua's numbers have too few digits, or nothing if there is none.
function requests.add_to_record(namespace, key, keep, amount)
  local record = record_of(namespace, key)
  if call('EXISTS', record) == 0 then
    requests.set_record(namespace, key, keep, amount)
    return amount
  end
  return type(redis.pcall('INCRBY', record, amount)) == 'number' and call('GET', record)
end

function requests.list_records(namespace, start, first, limit)
  local keys, ends = indexes_of(namespace)
  local from, page = '[' .. first, {}
  while #page < tonumber(limit) do
    -- No UTF-8 holds the byte 255, so every key with this start sorts before it.
    local key = call('ZRANGE', keys, from, '(' .. start .. '\255', 'BYLEX', 'LIMIT', 0, 1)[1]
    if not key then
      break
    end
    local value = call('GET', record_of(namespace, key))
    if value then
      page[#page + 1] = { key, value }
    else
      -- It has expired, and the next listing need not pass it again.
      call('ZREM', keys, key)
      call('ZREM', ends, key)
    end
    from = '(' .. key
  end
  return page
end

