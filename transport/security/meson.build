transport_sources += files('gcm_cipher.cpp', 'key.cpp')
