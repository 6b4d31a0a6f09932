-- ARGV is the prefix, the name of a request, and its arguments. Times are milliseconds.
local call = redis.call
local requests = {}

-- The version is that of the layout of the keys.
local prefix = ARGV[1] .. 'v1:'

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The server refuses an expiry of zero in some commands, and takes it as a delete in this one.
local function put(key, value, keep)
  call('SET', key, value)
  call('PEXPIRE', key, keep)
end

