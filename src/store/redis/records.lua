-- Under v2:
--   record:LENGTH:NAMESPACE:KEY  the value; may expire
--   record-keys:NAMESPACE        sorted set: the keys in their own order
--   record-ends:NAMESPACE        sorted set: key by the time when it expires

local function record_of(namespace, key)
  return prefix_2 .. 'record:' .. #namespace .. ':' .. namespace .. ':' .. key
end

local function index_of(namespace)
  return {
    names = prefix_2 .. 'record-keys:' .. namespace,
    ends = prefix_2 .. 'record-ends:' .. namespace,
    key_of = function(key) return record_of(namespace, key) end,
  }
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
  upgrade()
  reindex(index_of(namespace), key)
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
  local page = {}
  for at, key in ipairs(list(index_of(namespace), start, first, limit)) do
    page[at] = { key, call('GET', record_of(namespace, key)) }
  end
  return page
end

