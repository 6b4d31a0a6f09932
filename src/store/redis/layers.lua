-- dedupe:KEY         'committed' or 'claimed:HOLDER', which version 1 wrote as 'claimed'; expires
-- session:NAME       hash: revision, stamp, state, and part:NAME for each part; may expire
--                    Without a stamp it is from version 1, and its state is the whole session.
-- health:KEY         hash: version, record
-- roster:GROUP       sorted set: member by its place; expires
-- roster-ends:GROUP  sorted set: member by the end of its term; expires
-- Version 2 adds:
-- session-names, session-ends   an index of the sessions

local SESSIONS = {
  names = prefix_2 .. 'session-names',
  ends = prefix_2 .. 'session-ends',
  key_of = function(name) return prefix .. 'session:' .. name end,
}

function requests.claim(key, holder, lease, keep)
  key = prefix .. 'dedupe:' .. key
  local state, own = call('GET', key), 'claimed:' .. holder
  if state == 'committed' then
    call('PEXPIRE', key, keep)
    return state
  elseif state == 'claimed' then
    -- Nobody renews a claim from version 1, so it lasts for one lease.
    call('PEXPIRE', key, lease, 'LT')
    return 'taken'
  elseif state and state ~= own then
    return 'taken'
  end
  upgrade()
  put(key, own, lease)
  return 'granted'
end

function requests.commit(key, keep)
  put(prefix .. 'dedupe:' .. key, 'committed', keep)
end

function requests.release(key, holder)
  key = prefix .. 'dedupe:' .. key
  if call('GET', key) == 'claimed:' .. holder then
    call('DEL', key)
  end
end

function requests.bulk_load_session(name)
  return call('HGETALL', prefix .. 'session:' .. name)
end

-- Gives nothing for a session of more than `most` bytes.
function requests.load_session(name, most)
  local key, room = prefix .. 'session:' .. name, tonumber(most)
  for _, field in ipairs(call('HKEYS', key)) do
    room = room - call('HSTRLEN', key, field)
    if room < 0 then
      return false
    end
  end
  return call('HGETALL', key)
end

-- An empty `keep` is for ever, and an empty token is no lease. The parts are changes to the save
-- with the stamp `base`, or with an empty one the whole session. After the named arguments come the
-- number of parts to remove, their names, and the name and value of each part to write.
function requests.save_session(name, replaces, revision, keep, base, stamp, head, inbox, chat, token)
  local key = prefix .. 'session:' .. name
  if (call('HGET', key, 'revision') or '0') ~= replaces
    or (token ~= '' and call('HGET', within(inbox) .. 'lease:' .. chat, 'token') ~= token) then
    return 'refused'
  elseif base ~= '' and call('HGET', key, 'stamp') ~= base then
    return 'other base'
  end
  upgrade()
  if base == '' then
    call('DEL', key)
  end
  call('HSET', key, 'revision', revision, 'stamp', stamp, 'state', head)
  local first_written = 14 + ARGV[13]
  for at = 14, first_written - 1 do
    call('HDEL', key, 'part:' .. ARGV[at])
  end
  for at = first_written, #ARGV, 2 do
    call('HSET', key, 'part:' .. ARGV[at], ARGV[at + 1])
  end
  if keep ~= '' then
    call('PEXPIRE', key, keep)
  else
    call('PERSIST', key)
  end
  reindex(SESSIONS, name)
  return 'saved'
end

requests.bulk_save_session = requests.save_session

function requests.delete_session(name)
  call('DEL', prefix .. 'session:' .. name)
  reindex(SESSIONS, name)
end

function requests.session_names(start, first, limit)
  return list(SESSIONS, start, first, limit)
end

-- Every argument is a key.
function requests.load_health()
  local records = {}
  for at = 3, #ARGV do
    records[at - 2] = call('HGET', prefix .. 'health:' .. ARGV[at], 'record')
  end
  return records
end

function requests.replace_health(key, version, record)
  key = prefix .. 'health:' .. key
  if (call('HGET', key, 'version') or 0) + 1 ~= tonumber(version) then
    return 0
  end
  call('HSET', key, 'version', version, 'record', record)
  return 1
end

-- A roster outlasts its members' terms by this, so that their order survives an outage.
local ROSTER_KEPT = 86400000

function requests.attend(group, member, term)
  local places, ends = prefix .. 'roster:' .. group, prefix .. 'roster-ends:' .. group
  local function last_of(key)
    return tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or 0)
  end
  local function drop(gone)
    call('ZREM', places, gone)
    call('ZREM', ends, gone)
  end
  if term == '0' then
    drop(member)
  else
    -- If nobody has renewed for long though this member is alive, the store was down.
    local absence = now + term - last_of(ends) - math.floor(term / 3)
    if absence > 0 and call('ZSCORE', ends, member) then
      for _, other in ipairs(call('ZRANGE', ends, 0, -1)) do
        call('ZINCRBY', ends, absence, other)
      end
    end
    for _, gone in ipairs(call('ZRANGE', ends, '-inf', now, 'BYSCORE')) do
      drop(gone)
    end
    call('ZADD', places, 'NX', last_of(places) + 1, member)
    call('ZADD', ends, now + term, member)
    call('PEXPIREAT', places, last_of(ends) + ROSTER_KEPT)
    call('PEXPIREAT', ends, last_of(ends) + ROSTER_KEPT)
  end
  local members = {}
  for _, listed in ipairs(call('ZRANGE', places, 0, -1)) do
    if tonumber(call('ZSCORE', ends, listed) or 0) > now then
      members[#members + 1] = listed
    end
  end
  return members
end

