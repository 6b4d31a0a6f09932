-- ARGV is the prefix, the name of a request, and its arguments. Times are milliseconds.
local call = redis.call
local requests = {}

-- The version is that of the layout of the keys; without the key it is 1.
local version = call('GET', ARGV[1] .. 'version') or '1'
if version ~= '1' and version ~= '2' then
  return redis.error_reply('ERR a newer release wrote these keys: their layout is version '
    .. version .. ', and this release knows up to 2')
end

-- Called before anything is written that version 1 would misread, so that its processes stop.
local function upgrade()
  if version == '1' then
    version = '2'
    call('SET', ARGV[1] .. 'version', version)
  end
end

-- A key starts with the version that brought its kind, so an upgrade renames nothing.
local prefix, prefix_2 = ARGV[1] .. 'v1:', ARGV[1] .. 'v2:'

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The server refuses an expiry of zero in some commands, and takes it as a delete in this one.
local function put(key, value, keep)
  call('SET', key, value)
  call('PEXPIRE', key, keep)
end

-- A write that changes nothing: the server refuses it when it would refuse a message.
function requests.check_writable()
  call('DEL', prefix_2 .. 'probe')
end

-- A promoted replica may lack the latest entries. Processes still hold their ids, and would take a
-- new message with such an id for the one that they have answered.
function requests.meet_primary(address)
  if call('GET', prefix_2 .. 'primary') ~= address then
    call('SET', prefix_2 .. 'primary', address)
    if call('EXISTS', prefix .. 'last-id') == 1 then
      call('INCRBY', prefix .. 'last-id', 1000000)
    end
  end
end

